"""The rules, by topic. Each takes the facts and yields findings, and `verify` lists them all."""
