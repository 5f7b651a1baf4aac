import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from models.errors import TurnstreamError
from tests.support.embeddings import DIMENSIONS, save_tiny_embeddings
from training.data.static_embeddings import (
    ENGLISH_EMBEDDINGS,
    MULTILINGUAL_EMBEDDINGS,
    load_embeddings,
    select_embeddings,
)


@pytest.fixture
def empty_hub_cache(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda name, file_name: None)


@pytest.fixture
def unreachable_hub(empty_hub_cache, monkeypatch):
    def refuse_connection(url, timeout):
        raise ConnectionRefusedError

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse_connection)


def test_texts_are_unit_vectors_and_unknown_tokens_are_ignored(tmp_path):
    embeddings = load_embeddings(save_tiny_embeddings(tmp_path / "tiny"))
    invoice, refund, parcel, unknown = embeddings.embed_texts(["Invoice zzz", "my refund", "parcel", "zzz \ud800"])
    assert invoice @ refund > 0.5 > invoice @ parcel
    assert np.linalg.norm(invoice) == pytest.approx(1)
    assert not unknown.any()
    assert embeddings.embed_words([]).shape == (0, DIMENSIONS)
    assert embeddings.name == "tiny"
    assert "invoice" in embeddings.common_words
    assert "?" not in embeddings.common_words


def test_quantized_vocabulary_is_expanded(tmp_path):
    expected = load_embeddings(save_tiny_embeddings(tmp_path)).embed_words(["parcel"])
    vectors = safetensors.numpy.load_file(tmp_path / "model.safetensors")["embeddings"]
    mapping = np.arange(len(vectors))[::-1].copy()
    tensors = {"embeddings": np.float16(vectors[mapping]), "mapping": mapping, "weights": np.full(len(vectors), 2.0)}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    assert load_embeddings(str(tmp_path)).embed_words(["parcel"]) == pytest.approx(2 * expected, abs=1e-2)


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("Where is my parcel?", ENGLISH_EMBEDDINGS),
        ("Où est mon colis ?", MULTILINGUAL_EMBEDDINGS),
        ("Rechnung Lieferung", MULTILINGUAL_EMBEDDINGS),
        ("我的快递", MULTILINGUAL_EMBEDDINGS),
    ],
)
def test_default_depends_on_the_language(tmp_path, empty_hub_cache, monkeypatch, text, expected_name):
    save_tiny_embeddings(tmp_path)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file_name: str(tmp_path / file_name))
    assert select_embeddings(None, [text]).name == expected_name


def test_unavailable_default_prints_a_notice_and_unavailable_name_is_an_error(unreachable_hub, capsys):
    assert select_embeddings("none", ["hello"]) is None
    assert capsys.readouterr().err == ""
    assert select_embeddings(None, ["hello"]) is None
    assert "Continuing without pretrained embeddings" in capsys.readouterr().err
    with pytest.raises(TurnstreamError, match=r"cannot be downloaded .*ConnectionRefusedError"):
        select_embeddings(ENGLISH_EMBEDDINGS, ["hello"])


@pytest.mark.parametrize("file_name", ["tokenizer.json", "model.safetensors"])
def test_corrupt_directory_is_an_error(tmp_path, file_name):
    save_tiny_embeddings(tmp_path)
    (tmp_path / file_name).write_text("{}")
    with pytest.raises(TurnstreamError, match="is not a Model2Vec model"):
        load_embeddings(str(tmp_path))
