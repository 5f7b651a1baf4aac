"""Loading of a bundle with a smoke test, which also warms up its ONNX sessions."""

from collections.abc import Iterator
from contextlib import contextmanager

from models.bundles.bundle import Bundle, ModelInfo
from models.errors import TurnstreamError
from models.features.tokenization import MAX_TOKENS
from models.inference.engine import UtteranceBatch, label_batches
from models.inference.model import LoadedModel
from models.records.utterance import Utterance


def load_and_validate_model(bundle: Bundle) -> LoadedModel:
    """Load `bundle` and label sample utterances with it. Raise `TurnstreamError` for every failure."""
    with _translate_errors(f"bundle {bundle.version} cannot be loaded"):
        model = LoadedModel(bundle)
    infos = [runner.info for runner in (model.acts, model.topics) if runner]
    for info in infos:
        output_count = info.network_config.get("labels")
        if output_count != len(info.labels):
            raise TurnstreamError(
                f"the label list of bundle {bundle.version} does not match its network: "
                f"{len(info.labels)} labels for {output_count} outputs"
            )
    batch = UtteranceBatch(_build_sample_utterances(infos), {})
    with _translate_errors(f"bundle {bundle.version} fails on sample utterances"):
        [result] = label_batches([batch], model)
    for label in filter(None, result.labels):
        for confidence in (label["act_confidence"], label["topic_confidence"]):
            if confidence is not None and not 0 <= confidence <= 1:
                raise TurnstreamError(f"bundle {bundle.version} returns confidence {confidence}, outside [0, 1]")
    return model


@contextmanager
def _translate_errors(summary: str) -> Iterator[None]:
    try:
        yield
    except TurnstreamError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a panic in `tokenizers` is not an `Exception`
        raise TurnstreamError(f"{summary}: {type(error).__name__}: {error}") from None


def _build_sample_utterances(infos: list[ModelInfo]) -> list[Utterance]:
    # The last word and the last role index the last rows of the embedding tables.
    last_words = [word for info in infos for word in info.words[-1:]]
    last_roles = [role for info in infos for role in info.roles[-1:]]
    texts = ["", "Hello, can you help me?", "so " * MAX_TOKENS, *last_words]
    return [Utterance("", "smoke-test", text, speaker) for text in texts for speaker in [None, *last_roles]]
