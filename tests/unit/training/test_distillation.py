import pytest
import torch

from models.bundles.bundle import load_bundle
from models.features.tokenization import FIRST_WORD_ID
from models.inference.model import LoadedModel
from tests.support.commands import run_command
from tests.support.data import build_corpus, generate_labelled_conversations, write_jsonl
from tests.support.embeddings import save_tiny_embeddings
from training.acts.initialization import build_untrained_model
from training.acts.labels import encode_gold_targets
from training.acts.linear_teacher import train_linear_teacher
from training.acts.options import ActTrainingOptions
from training.acts.word_vectors import attach_word_vectors
from training.data.corpus import Corpus, Turn
from training.data.static_embeddings import load_embeddings
from training.evaluation.scoring import score_model


def test_merged_word_vectors_give_the_same_encoding_and_cover_words_without_training_examples(tmp_path):
    corpus = build_corpus(generate_labelled_conversations(2))
    words = ["invoice", "reimbursement", "parcel"]
    model = build_untrained_model(corpus, ["ask", "tell"], ActTrainingOptions(), words=words)
    network = model.network.eval()
    tokens = torch.tensor([[1, FIRST_WORD_ID, FIRST_WORD_ID + 2, 20, 3, 0]])
    parameter_names = network.state_dict().keys()
    with attach_word_vectors(model, load_embeddings(save_tiny_embeddings(tmp_path)), keep_weights=False):
        torch.nn.init.normal_(network.token_encoder.token_embedding.projection.weight)
        expected = network.eval().encode(tokens)
    assert network.state_dict().keys() == parameter_names
    assert torch.allclose(network.encode(tokens), expected, atol=1e-5)
    invoice, synonym, unrelated = network.token_encoder.token_embedding.weight[FIRST_WORD_ID:]
    assert (invoice - synonym).norm() < (invoice - unrelated).norm()


@pytest.mark.slow
def test_unlabelled_option_learns_words_from_the_transcripts_and_ignores_their_acts(tmp_path):
    labelled = generate_labelled_conversations(4)
    unlabelled = [
        record | {"conversation_id": f"u{record['conversation_id']}", "text": f"{record['text']} Okey", "act": "x"}
        for record in generate_labelled_conversations(12, seed=2)
    ]
    run_command(
        *("turnstream-train", "acts", "--out", tmp_path / "model"),
        *("--train", write_jsonl(tmp_path / "labelled.jsonl", labelled)),
        *("--unlabelled", write_jsonl(tmp_path / "unlabelled.jsonl", unlabelled)),
        *("--embeddings", save_tiny_embeddings(tmp_path / "embeddings")),
    )
    bundle = load_bundle(tmp_path / "model")
    info = bundle.read_model_info("acts")
    assert info.labels == ["agree", "ask", "tell"]
    assert "okey" in info.words
    assert info.card.settings["model_labelled_utterances"] == len(unlabelled)
    test_corpus = build_corpus(generate_labelled_conversations(20, seed=1))
    assert score_model(LoadedModel(bundle), test_corpus)["acts"].accuracy > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--embeddings", "none"], b"--embeddings requires --unlabelled"),
        (["--unlabelled", __file__, "--preset", "paper"], b"--unlabelled requires --preset default"),
    ],
)
def test_incompatible_options_are_rejected(options, message, tmp_path):
    process = run_command("turnstream-train", "acts", "--train", __file__, "--out", tmp_path, *options, check=False)
    assert message in process.stderr


def test_linear_teacher_learns_the_final_mark_from_few_labels_and_ignores_unlabelled_turns():
    texts = ["so we could", "it is red.", "and then the", "that was all.", "it is the", "we could.", "and so we"]
    corpus = Corpus(
        "", [[Turn(text, None, act)] for text, act in zip(texts, [*["cut", "whole"] * 3, None], strict=True)]
    )
    teacher = train_linear_teacher(corpus, encode_gold_targets(corpus, ["cut", "whole"]).numpy())
    unseen = Corpus("", [[Turn("send the parcel")], [Turn("send the parcel.")]])
    assert teacher.predict_log_probabilities(unseen).argmax(1).tolist() == [0, 1]
    assert ("last", "we") not in teacher.columns
