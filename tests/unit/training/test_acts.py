import pytest
import torch

from models.bundles.starters import load_starter
from models.errors import TurnstreamError
from models.features.tokenization import Vocabulary
from models.inference.model import ActFields, LoadedModel
from stream_app import Labeler
from tests.support.data import build_corpus, generate_labelled_conversations
from training.acts.fine_tuning import transfer_weights
from training.acts.options import ActTrainingOptions
from training.acts.presets import PRESETS
from training.acts.tagset import read_tag_set
from training.acts.train import train_act_model
from training.data.corpus import Corpus, Turn
from training.evaluation.scoring import score_model
from training.export.bundle_writer import build_bundle
from training.optimization.trainer import compute_symmetric_kl
from training.trained_model import load_trained_model

TEST_CORPUS = build_corpus(generate_labelled_conversations(20, seed=1))


def compute_accuracy(bundle, corpus=TEST_CORPUS):
    return score_model(LoadedModel(bundle), corpus)["acts"].accuracy


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_exported_model_of_each_preset_is_accurate(preset, trained_bundles):
    assert compute_accuracy(trained_bundles(preset)) > 0.9


@pytest.mark.slow
def test_seed_determines_the_bundle(trained_bundles):
    corpus = build_corpus(generate_labelled_conversations(20))
    first, second = (train_act_model(corpus, TEST_CORPUS, ActTrainingOptions(seed=seed)) for seed in (0, 1))
    assert not torch.equal(first.network.classifier.weight, second.network.classifier.weight)
    assert build_bundle(first).version == trained_bundles("default").version


def test_symmetric_kl_is_the_mean_divergence_between_the_two_copies_of_a_span():
    probabilities = torch.tensor([[[0.5, 0.5], [0.2, 0.8], [0.9, 0.1], [0.2, 0.8]]])
    first, second = (torch.distributions.Categorical(probabilities[0, column]) for column in (0, 2))
    divergence_sum = torch.distributions.kl_divergence(first, second) + torch.distributions.kl_divergence(second, first)
    expected = float(divergence_sum) / 2
    assert compute_symmetric_kl(probabilities.log())[0].tolist() == pytest.approx([expected, 0, expected, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "get_speaker", [lambda index: None, lambda index: f"person {index % 5}"], ids=["missing", "five unknown"]
)
def test_accuracy_holds_without_the_training_speakers(get_speaker, trained_bundles):
    conversations = [
        [Turn(turn.text, get_speaker(index), turn.act) for index, turn in enumerate(conversation)]
        for conversation in TEST_CORPUS.conversations
    ]
    assert compute_accuracy(trained_bundles("default"), Corpus("", conversations)) > 0.95


@pytest.mark.slow
def test_fine_tuning_on_partly_labelled_conversations_with_custom_tags(tmp_path):
    tags_path = tmp_path / "tags.yaml"
    tags_path.write_text("ask: {name: 提问, group: Question}\nno: {name: No}\n", "utf-8")
    records = [
        record | {"act": record["act"] if index % 3 == 0 else None}
        for index, record in enumerate(generate_labelled_conversations(20))
    ]
    parent = load_starter("sgd")
    options = ActTrainingOptions(parent=parent, tags=read_tag_set(str(tags_path)))
    bundle = build_bundle(train_act_model(build_corpus(records), None, options))
    assert compute_accuracy(bundle) > 0.95
    assert LoadedModel(bundle).act_fields == [
        ActFields("agree", "agree", "other"),
        ActFields("ask", "提问", "question"),
        ActFields("tell", "tell", "other"),
    ]
    model_card = bundle.files["MODEL_CARD.md"].decode()
    assert f"fine_tuned_from {parent.version}" in model_card
    assert "- Licence: CC BY-SA 4.0\n" in model_card


def test_weight_transfer_maps_words_roles_and_labels_to_the_parents_rows():
    parent = load_trained_model(load_starter("sgd"), "acts")
    info = parent.info
    network = transfer_weights(parent, [*info.words, "zyxwv"], ["new act", info.labels[3]], ["new role", info.roles[0]])

    parent_embeddings = parent.network.token_encoder.token_embedding.weight
    [oov_id] = Vocabulary(info.words).encode_text("zyxwv")
    expected_embeddings = torch.cat([parent_embeddings, parent_embeddings[[oov_id]]])
    assert torch.equal(network.token_encoder.token_embedding.weight, expected_embeddings)
    parent_rows = parent.network.speaker_embedding.get_rows_by_role()
    assert torch.equal(network.speaker_embedding.get_rows_by_role(), parent_rows[[0, 0, 1]])
    assert torch.equal(network.classifier.weight[1], parent.network.classifier.weight[3])
    assert torch.equal(network.turn_lstm.lstm.weight_hh_l0, parent.network.turn_lstm.lstm.weight_hh_l0)
    assert network.temperature == 1 != parent.network.temperature


@pytest.mark.parametrize(("act", "message"), [(None, 'no "act" labels'), ("ask", "only one act")])
def test_corpus_with_fewer_than_two_acts_is_rejected(act, message):
    corpus = build_corpus([record | {"act": act} for record in generate_labelled_conversations(3)])
    with pytest.raises(TurnstreamError, match=message):
        train_act_model(corpus, None, ActTrainingOptions())


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_explain_returns_one_attention_weight_per_token(preset, trained_bundles, tmp_path):
    trained_bundles(preset).save(tmp_path / "model")
    record = {"conversation_id": "c", "text": "Where is the invoice?"}
    label = Labeler(tmp_path / "model", explain=True).label(record)
    tokens, weights = zip(*label.pop("attention"), strict=True)
    assert tokens[1:-1] == ("where", "is", "the", "invoice", "?")
    assert sum(weights) == pytest.approx(1, abs=1e-3)
    assert label == Labeler(tmp_path / "model").label(record)
