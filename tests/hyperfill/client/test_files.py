import stat

from hyperfill.client.files import write_file


def test_write_file_preserves_permissions(tmp_path):
    path = tmp_path / "model.xml"
    path.touch(0o600)
    write_file(path, b"filled")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"filled", 0o600)
