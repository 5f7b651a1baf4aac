import pytest

from models.bundles.bundle import load_bundle
from models.bundles.starters import load_starter
from models.errors import TurnstreamError
from training.export.bundle_writer import BundleWriter


@pytest.mark.parametrize("overwrite", [False, True])
def test_file_added_to_the_output_directory_during_training_is_kept_and_so_is_the_bundle(overwrite, tmp_path):
    output_directory = tmp_path / "out"
    writer = BundleWriter(directory=output_directory, overwrite=overwrite)
    output_directory.mkdir()
    (output_directory / "notes.txt").write_text("content")
    bundle = load_starter("switchboard")
    with pytest.raises(TurnstreamError, match=f"written to .*out-{bundle.version}"):
        writer.save_bundle(bundle)
    assert [path.read_text() for path in output_directory.iterdir()] == ["content"]
    assert load_bundle(tmp_path / f"out-{bundle.version}").version == bundle.version
