"""Shows results to people and to CI.

Whatever is shown is laid out once, as the blocks of `document`. The renderers `terminal`, `markdown` and `html` draw
any block, and know nothing of studies. The layouts know nothing of escaping or alignment.
"""
