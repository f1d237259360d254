"""A large file is hashed in chunks, and must get the digest that it would get whole."""

import pytest

from prereg_gate.repo.digests import CHUNK, digest_of, digests
from prereg_gate.repo.study import Study


@pytest.mark.parametrize("first", [b"a", b"\0"], ids=["text", "binary"])
@pytest.mark.parametrize("ending", [b"\r\nb", b"\rb", b"\r", b"\r\r\n", b"a\r"])
def test_line_ends_at_the_edge_of_a_chunk(tmp_path, first, ending):
    content = first * (CHUNK - 1) + ending
    (tmp_path / "large").write_bytes(content)
    assert dict(digests(Study(tmp_path), ["large"], None)) == {"large": digest_of(content)}
