"""What is stored under gates/, and what it says has happened. Whether that was honest is for `verifier` to say."""
