import pytest

from models.errors import TurnstreamError
from stream_app.settings import ENV_PREFIX, Settings, get_description, load_settings, parse_addresses

NAME_FIELDS = ["group", "input_topic", "labels_topic", "segments_topic", "dead_letter_topic"]
DURATION_FIELDS = ["idle_seconds", "expiry_seconds", "session_seconds", "stuck_seconds"]
COUNT_FIELDS = ["partitions", "cache_conversations", "batch_records"]
BOOLEAN_FIELDS = ["rekey", "include_text", "kafka_tls", "redis_cluster"]
ALLOWED_VALUES = {
    "delivery": ["at_least_once", "exactly_once"],
    "log_format": ["json", "text"],
    "kafka_sasl": ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],  # OAUTHBEARER needs further settings
}
SECRET = "hunter2"


def load_values(**values):
    return load_settings({f"{ENV_PREFIX}{name.upper()}": value for name, value in values.items()})


def get_error_message(**values):
    with pytest.raises(TurnstreamError) as raised:
        load_values(**values)
    return str(raised.value)


def test_empty_and_unrelated_variables_select_the_defaults():
    assert load_settings({"BROKER": "kafka:1", "TURNSTREAM_BROKER": "", "TURNSTREAM_UNKNOWN": ""}) == Settings()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *[(name, "A-z_0." + "x" * 194, "A-z_0." + "x" * 194) for name in NAME_FIELDS],
        *[(name, text, float(text)) for name in DURATION_FIELDS for text in ("0.5", "1000000000")],
        *[(name, "1", 1) for name in COUNT_FIELDS],
        *[(name, text, text == "true") for name in BOOLEAN_FIELDS for text in ("true", "false")],
        *[(name, value, value) for name, values in ALLOWED_VALUES.items() for value in values],
        ("http_port", "0", 0),
        ("http_port", "65535", 65535),
    ],
)
def test_valid_value_is_converted(name, text, expected):
    assert getattr(load_values(**{name: text}), name) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[(name, text) for name in NAME_FIELDS for text in ("a b", "a{b}", "x" * 201)],
        *[(name, text) for name in DURATION_FIELDS for text in ("0", "1000000001", "nan", "5s")],
        *[(name, text) for name in COUNT_FIELDS for text in ("0", "1.5")],
        *[(name, "maybe") for name in [*BOOLEAN_FIELDS, *ALLOWED_VALUES]],
        ("http_port", "-1"),
        ("http_port", "65536"),
        ("group", "tcp://group"),
        ("kafka_max_request_bytes", "1000"),
    ],
)
def test_invalid_value_error_names_the_variable_and_value(name, text):
    message = get_error_message(**{name: text})
    assert message.startswith(f"TURNSTREAM_{name.upper()}={text!r} is not valid")
    assert message.endswith(get_description(name))


@pytest.mark.parametrize(("name", "values"), ALLOWED_VALUES.items())
def test_description_lists_the_allowed_values(name, values):
    assert [value for value in values if f"`{value}`" not in get_description(name)] == []


@pytest.mark.parametrize(
    ("name", "hint"), [("brokers", "did you mean TURNSTREAM_BROKER?"), ("zzz", "see docs/settings.md")]
)
def test_unknown_variable_is_rejected(name, hint):
    assert get_error_message(**{name: SECRET}) == f"TURNSTREAM_{name.upper()} is not a setting; {hint}"


def test_kubernetes_service_variables_are_ignored():
    settings = load_values(
        service_host="10.0.0.1",
        service_port="80",
        service_port_metrics="80",
        port="tcp://10.0.0.1:80",
        http_port="tcp://10.0.0.1:80",
        redis_service_host="10.0.0.2",
        redis_port_6379_tcp_addr="10.0.0.2",
        port_53_udp_proto="udp",
    )
    assert settings == Settings()


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"broker": f"user:{SECRET}@kafka:9092"}, "TURNSTREAM_BROKER is not valid"),
        ({"broker": "kafka:9092,"}, "TURNSTREAM_BROKER is not valid"),
        ({"broker": "kafka:port"}, "TURNSTREAM_BROKER is not valid"),
        ({"broker": "tcp://kafka:9092"}, "TURNSTREAM_BROKER is not valid"),
        ({"broker": "kafka:99999"}, "TURNSTREAM_BROKER is not valid"),
        ({"redis_url": "tcp://redis:6379"}, "TURNSTREAM_REDIS_URL is not valid"),
        ({"redis_sentinels": "a:26379, b:99999"}, "TURNSTREAM_REDIS_SENTINELS is not valid"),
        ({"schema_registry": "http://registry:99999"}, "TURNSTREAM_SCHEMA_REGISTRY is not valid"),
        ({"kafka_sasl": "OAUTHBEARER"}, "requires TURNSTREAM_KAFKA_TOKEN_URL or TURNSTREAM_KAFKA_TOKEN_FILE"),
        ({"kafka_token_file": "token"}, "require TURNSTREAM_KAFKA_SASL=OAUTHBEARER"),
        ({"kafka_token_url": "https://issuer/token"}, "requires TURNSTREAM_KAFKA_USERNAME"),
        ({"schema_registry_key_file": "key.pem"}, "requires TURNSTREAM_SCHEMA_REGISTRY_CERT_FILE"),
        ({"schema_registry_token_file": "token", "schema_registry_username": "reader"}, "cannot be combined"),
        ({"schema_registry_headers": f"a=b,{SECRET}"}, "expected comma-separated name=value pairs"),
        ({"schema_registry_headers": f"a={SECRET}\nb"}, "expected comma-separated name=value pairs"),
        ({"kafka_username": "worker"}, "must be set together"),
        ({"kafka_password": SECRET}, "must be set together"),
        ({"kafka_tls": "false", "kafka_ca_file": "ca.pem"}, "TURNSTREAM_KAFKA_TLS is false"),
        ({"kafka_tls": "false", "kafka_cert_file": "client.pem"}, "TURNSTREAM_KAFKA_TLS is false"),
        ({"schema_registry": f"https://user:{SECRET}@registry"}, "TURNSTREAM_SCHEMA_REGISTRY is not valid"),
        ({"schema_registry": f"https://registry/?token={SECRET}"}, "TURNSTREAM_SCHEMA_REGISTRY is not valid"),
        ({"schema_registry": "registry:8081"}, "TURNSTREAM_SCHEMA_REGISTRY is not valid"),
        ({"redis_url": f"http://:{SECRET}@redis"}, "TURNSTREAM_REDIS_URL is not valid"),
        ({"labels_topic": "utterances"}, "TURNSTREAM_INPUT_TOPIC='utterances' is also an output topic"),
        ({"segments_topic": "utterances"}, "is also an output topic"),
        ({"dead_letter_topic": "utterances"}, "is also an output topic"),
    ],
)
def test_invalid_format_or_combination_is_rejected_without_printing_secrets(values, expected_message):
    message = get_error_message(**values)
    assert expected_message in message
    assert SECRET not in message


@pytest.mark.parametrize(
    "values",
    [
        {"kafka_username": "worker", "kafka_password": SECRET},
        {"kafka_ca_file": "ca.pem", "kafka_cert_file": "client.pem"},
        {"schema_registry": "http://registry:8081"},
        {"schema_registry": "https://registry/apis/v7"},
        {"redis_url": f"rediss://user:{SECRET}@redis:6380"},
        {"redis_url": "unix:///run/redis.sock"},
        {"kafka_username": "worker", "kafka_password": "tcp://password"},
        {"kafka_sasl": "OAUTHBEARER", "kafka_token_file": "token", "kafka_sasl_extensions": "a=lkc-1, b=c=d"},
    ],
)
def test_valid_format_or_combination_is_accepted(values):
    assert load_values(**values) == Settings(**values)


def test_broker_list_accepts_commas_semicolons_and_the_kafka_scheme():
    settings = load_values(broker="kafka://a:1; b.example ,[::1]:3")
    assert settings.brokers == ["a:1", "b.example", "[::1]:3"]


def test_parse_addresses_applies_the_default_port():
    assert parse_addresses("a:1, b,[::1]:3", default_port=2) == [("a", 1), ("b", 2), ("::1", 3)]


def test_rekey_adds_the_keyed_topic():
    default = Settings(group="g")
    assert default.read_topics == ["utterances"]
    assert default.written_topics == ["utterance-labels", "topic-segments", "utterances-rejected"]
    rekeyed = Settings(group="g", rekey=True)
    assert rekeyed.read_topics == ["utterances", "g-keyed"]
    assert rekeyed.written_topics == [*default.written_topics, "g-keyed"]


def test_repr_omits_secrets():
    assert SECRET not in repr(Settings(kafka_password=SECRET, redis_url=f"redis://:{SECRET}@redis"))
