"""Adds the topic model and the model cards to the starter's act model."""

from pathlib import Path

from models.bundles.bundle import Bundle
from training.data.static_embeddings import StaticEmbeddings
from training.data.topic_list import read_topics
from training.export.bundle_writer import build_bundle
from training.reproduce.acts.starter import DATA_DIRECTORY
from training.reproduce.acts.starter.corpora import read_labelled_excerpts
from training.topics.default.train import build_list_model
from training.trained_model import TrainedModel

EMBEDDINGS_CREDIT = "potion-base-8M, Minish Lab (MIT)"
CORPUS_CREDITS = (
    "ABCD, Chen et al. 2021 (MIT)",
    "NatCS, Gung et al. 2023 (CDLA-Permissive-2.0)",
    "Harper Valley Bank, Wu et al. 2020 (CC BY 4.0)",
    "AMI Meeting Corpus, Carletta et al. 2005 (CC BY 4.0)",
    "MultiDoGO, Peskov et al. 2019 (CDLA-Permissive-1.0)",
    "Schema-Guided Dialogue, Rastogi et al. 2020 (CC BY-SA 4.0)",
)
LICENCE = "CC BY-SA 4.0"
ACT_DATA = (
    "the credited corpora and model-written examples. Every act, in the dev and test data too, is model-labelled; in "
    "AMI, MultiDoGO and Schema-Guided Dialogue it agrees with the corpus's own tag. With augmented copies"
)


def build_starter_bundle(root: Path, act_model: TrainedModel, embeddings: StaticEmbeddings) -> Bundle:
    """Return the bundle of `act_model`, with its scores on the corpora in `root`, and of the shipped topic list."""
    topic_model = build_list_model(read_topics(str(DATA_DIRECTORY / "topics.yaml")), embeddings)
    topic_model.info.card.corpus_name = "a model-written topic list alone"
    topic_model.info.card.credit = EMBEDDINGS_CREDIT
    topic_model.info.card.licence = LICENCE
    act_model.info.card.corpus_name = ACT_DATA
    act_model.info.card.credit = "; ".join([*CORPUS_CREDITS, EMBEDDINGS_CREDIT])
    act_model.info.card.licence = LICENCE
    held_out = {split: read_labelled_excerpts(root, split) for split in ("test", "dev")}
    return build_bundle(act_model, build_bundle(topic_model), held_out)
