import pytest

from models.bundles.starters import load_starter
from training.data.corpus import Corpus
from training.export.bundle_writer import BundleWriter
from training.export.model_card import attach_model_card
from training.export.provenance import inherit_provenance
from training.trained_model import create_card, load_trained_model

SWITCHBOARD = load_starter("switchboard")
CREDIT = "Switchboard Dialog Act Corpus, Jurafsky et al. 1997"
LICENCE = "CC BY-NC-SA 3.0: non-commercial use only"


def create_child_card(parent):
    card = create_card(Corpus("own.jsonl", []), {})
    inherit_provenance(card, parent)
    return card


def replace_card(bundle, card):
    info = bundle.read_model_info("acts")
    info.card = card
    return attach_model_card(bundle, "acts", info)


def test_second_fine_tuning_keeps_the_licence_and_credit_of_the_first_ancestor():
    child = replace_card(SWITCHBOARD, create_child_card(SWITCHBOARD))
    card = create_child_card(child)
    assert (card.credit, card.licence) == (CREDIT, LICENCE)
    assert card.settings == {"fine_tuned_from": child.version}


@pytest.mark.parametrize(
    ("ancestry", "expected_licence"),
    [(f"bb4f91928c2d ({CREDIT}; {LICENCE})", f"MIT; {LICENCE}"), ("448ab06d2a34 (calls (1).csv; None)", "MIT")],
)
def test_licence_is_inherited_through_a_parent_fine_tuned_by_release_0_2(ancestry, expected_licence):
    parent_card = create_card(Corpus("own.jsonl", []), {"fine_tuned_from": ancestry})
    parent_card.licence = "MIT"
    assert create_child_card(replace_card(SWITCHBOARD, parent_card)).licence == expected_licence


@pytest.mark.slow
def test_licence_option_adds_to_the_inherited_licence(tmp_path):
    trained = load_trained_model(SWITCHBOARD, "acts")
    trained.info.card = create_child_card(SWITCHBOARD)
    bundle = BundleWriter(directory=tmp_path, licence="MIT").write_bundle(trained, {})
    assert f"- Credit: {CREDIT}\n- Licence: MIT; {LICENCE}\n" in bundle.files["MODEL_CARD.md"].decode()
