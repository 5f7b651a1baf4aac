import pytest
import torch

from models.networks.acts import ActNetwork, ActNetworkConfig
from models.networks.paper.acts import PaperActNetwork, PaperActNetworkConfig
from models.networks.paper.topics import PaperTopicNetwork, PaperTopicNetworkConfig
from models.networks.serialization import build_network, encode_config, get_stored_weights, load_stored_weights
from models.networks.topic_features import WILDCARD_ID, SeedEncoder
from models.networks.topic_filter import TopicFilter, TopicFilterConfig
from models.networks.topics import TopicNetwork, TopicNetworkConfig
from training.acts.variants import PAPER_VARIANTS

SIZES = {"vocab_size": 20, "num_labels": 4, "num_roles": 2}
# Every value is distinct and differs from its default, so the codec cannot drop or swap a field unnoticed.
NON_DEFAULT = SIZES | {"embedding_size": 5, "hidden_size": 6, "conversation_size": 7, "dropout": 0.3}
NETWORKS = {
    "acts": ("acts", ActNetwork, ActNetworkConfig(**NON_DEFAULT, kernel_size=8, attention_size=9, contrast_size=10)),
    "topics": (
        "topics",
        TopicNetwork,
        TopicNetworkConfig(**NON_DEFAULT, keyword_phrases=[[7, 9]], topic_embedding_size=8, detect_out_of_domain=True),
    ),
    "topic filter": (
        "topics",
        TopicFilter,
        TopicFilterConfig(
            **SIZES,
            keyword_form_count=5,
            phrase_count=6,
            phrase_length=3,
            term_word_count=7,
            pair_count=9,
            pair_slot_count=11,
            unlisted_count=1,
        ),
    ),
    "paper topics": (
        "topics",
        PaperTopicNetwork,
        PaperTopicNetworkConfig(**NON_DEFAULT, topic_embedding_size=8, max_pooling=True, policy_hidden_size=9),
    ),
    **{
        variant: ("acts", PaperActNetwork, PaperActNetworkConfig(**SIZES, **overrides))
        for variant, overrides in PAPER_VARIANTS.items()
    },
}


@pytest.mark.parametrize(("task", "network_type", "config"), NETWORKS.values(), ids=NETWORKS)
def test_config_and_weights_survive_a_round_trip(task, network_type, config):
    network = network_type(config)
    restored = build_network(task, encode_config(config))
    load_stored_weights(restored, get_stored_weights(network))
    assert type(restored) is network_type
    assert restored.config == config
    torch.testing.assert_close(restored.state_dict(), network.state_dict(), atol=0, rtol=0)


def test_unknown_stored_weight_is_rejected():
    network = ActNetwork(ActNetworkConfig(**SIZES))
    with pytest.raises(RuntimeError, match=r"extra\.weight"):
        load_stored_weights(network, get_stored_weights(network) | {"extra.weight": torch.zeros(1)})


@pytest.mark.parametrize("variant", PAPER_VARIANTS)
def test_each_variant_computes_the_papers_equations(variant):
    torch.manual_seed(0)
    network = PaperActNetwork(PaperActNetworkConfig(**SIZES, **PAPER_VARIANTS[variant])).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    hidden_state = torch.randn(250)
    cell_state = torch.randn(250)
    previous_act = 2

    embeddings = network.token_embedding.weight[torch.tensor([1, 7, 9, 3])]
    token_vectors = embeddings if variant == "woUttRNN" else network.token_lstm(embeddings)[0]
    keys = network.key_projection(embeddings)
    if variant != "woHid2Attn":
        keys = keys + network.state_query(hidden_state)
    if variant != "woDA2Attn":
        keys = keys + network.act_query.weight[previous_act]
    utterance = (keys.tanh() @ network.attention_scorer.weight[0]).softmax(0) @ token_vectors
    lstm_state = None if variant == "woConvRNN" else (hidden_state[None], cell_state[None])
    expected = network.classifier(network.turn_lstm.lstm(utterance[None], lstm_state)[0][0])
    if variant == "wDA2DA":
        expected = expected + network.act_logits.weight[previous_act]

    features = network.encode(torch.tensor([[1, 7, 9, 3, 0, 0]]))
    state = torch.cat([hidden_state, cell_state, torch.tensor([previous_act])])[None]
    logits, next_state = network.step(features[None], torch.zeros(1, 1, 2, dtype=torch.long), state)
    torch.testing.assert_close(logits[0, 0], expected, atol=1e-4, rtol=1e-4)
    assert next_state[0, -1] == expected.argmax() + 1


def test_phrase_counts_equal_a_direct_search():
    rng = torch.Generator().manual_seed(0)
    form_count = 3000
    encoder = SeedEncoder(
        vocab_size=4000, topic_count=1, keyword_form_count=form_count, phrase_count=4, phrase_length=3
    )
    encoder.lemma_ids[:form_count, 0] = torch.arange(form_count)
    phrases = [[5, 2999], [5, 133, 5], [2998, 2998], [133, 2999, 2871]]  # some IDs differ in one digit
    for index, phrase in enumerate(phrases):
        encoder.phrase_lemma_ids[:, index] = torch.tensor([*phrase, WILDCARD_ID][:3])
    token_ids = torch.tensor([0, 5, 133, 2871, 2998, 2999, 3500])
    tokens = token_ids[torch.randint(len(token_ids), (300, 12), generator=rng)]
    expected = [
        [sum(row[start : start + len(phrase)] == phrase for start in range(len(row))) for phrase in phrases]
        for row in tokens.tolist()
    ]
    assert torch.tensor(expected).any(0).all()
    assert encoder.count_phrases(tokens).tolist() == expected
