"""The image, Compose file, Kubernetes manifests and monitoring configuration, exercised without containers."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from http import HTTPStatus

import kubernetes_validate
import pytest
import yaml

from deploy.servers import HOST, KafkaServer, RedisServer, find_free_port
from stream_app.settings import load_settings
from tests.support.assertions import assert_matches_reference_run
from tests.support.commands import BIN_DIRECTORY, run_command
from tests.support.data import DEMO_CHATS_PATH, EDGE_CASE_TEXTS, REPOSITORY_ROOT, parse_jsonl, write_jsonl
from tests.support.environment import IntegrationEnvironment
from tests.support.servers import PrometheusServer, run_server

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
DOCKERFILE = (DEPLOY_DIRECTORY / "Dockerfile").read_text()


def load_yaml(relative_path):
    return yaml.safe_load((DEPLOY_DIRECTORY / relative_path).read_text())


def find_dockerfile_arguments(instruction):
    """Return the arguments of each use of `instruction`, except copies from another build stage."""
    return re.findall(rf"(?m)^{instruction} (?!--from)(.*)", DOCKERFILE)


@pytest.fixture(scope="module")
def serving_bin_directory(tmp_path_factory):
    """The `bin` of a new virtual environment with a wheel built from the files that the Dockerfile copies."""
    directory = tmp_path_factory.mktemp("wheel")
    source_directory = directory / "source"
    source_directory.mkdir()
    for name in {name for arguments in find_dockerfile_arguments("COPY") for name in arguments.split()[:-1]}:
        copy_path = shutil.copytree if (REPOSITORY_ROOT / name).is_dir() else shutil.copy
        copy_path(REPOSITORY_ROOT / name, source_directory / name)

    def run_uv(*args):
        subprocess.run([BIN_DIRECTORY / "uv", "--quiet", *args], check=True)

    venv_directory = directory / "venv"
    constraints_path = source_directory / "constraints-serving.txt"
    run_uv("build", "--wheel", "--build-constraints", constraints_path, "--python", sys.executable, source_directory)
    [wheel_path] = source_directory.glob("dist/*.whl")
    run_uv("venv", "--python", sys.executable, venv_directory)
    run_uv("pip", "install", "--constraints", constraints_path, "--python", venv_directory, wheel_path)
    shutil.rmtree(source_directory)
    return venv_directory / "bin"


@pytest.fixture
def compose_environment(tmp_path):
    """An environment whose servers use the configuration in `compose.yaml`, on free loopback ports."""
    services = load_yaml("compose.yaml")["services"]
    local_ports = {compose_port: find_free_port() for compose_port in ("19092", "9092", "9093")}
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"(?:kafka|127\.0\.0\.1)?:(\d{4,5})", lambda match: f"{HOST}:{local_ports[match[1]]}", value
        )
        for name, value in services["kafka"]["environment"].items()
    }
    broker = KafkaServer(
        tmp_path / "kafka", local_ports["9092"], local_ports["9093"], properties | {"log.dirs": "data"}
    )
    redis_server = RedisServer(tmp_path / "redis", find_free_port(), services["redis"]["command"][1:])
    with (
        run_server(broker),
        run_server(redis_server),
        closing(IntegrationEnvironment(broker, redis_server, tmp_path)) as environment,
    ):
        yield environment


def test_wheel_runs_with_the_image_configuration(serving_bin_directory, compose_environment, tmp_path):
    environment = compose_environment
    assert not list(serving_bin_directory.parent.glob("lib/*/site-packages/torch"))
    [container] = load_yaml("kubernetes/worker.yaml")["spec"]["template"]["spec"]["containers"]
    image_variables = dict(assignment.split("=") for assignment in find_dockerfile_arguments("ENV")[0].split())
    assert load_settings(image_variables).http_port == container["ports"][0]["containerPort"]
    environment.configure(http_port=find_free_port())
    path_variables = {"PATH": str(serving_bin_directory), "HOME": str(tmp_path)}
    environment.variables = image_variables | environment.setting_variables | path_variables

    def run_installed(*command):
        return subprocess.run(
            command, env=environment.variables, cwd=tmp_path, check=True, stdout=subprocess.PIPE
        ).stdout

    rasa_path = REPOSITORY_ROOT / "tests/fixtures/feeds/rasa.jsonl"
    assert len(parse_jsonl(run_installed("turnstream", "label", DEMO_CHATS_PATH))) == 38
    assert len(parse_jsonl(run_installed("turnstream", "label", rasa_path, "--mapping", "rasa"))) == 4
    environment.start_process(json.loads(find_dockerfile_arguments("CMD")[0]))
    run_installed("turnstream", "send", DEMO_CHATS_PATH)
    assert_matches_reference_run(environment, parse_jsonl(DEMO_CHATS_PATH.read_bytes()))
    run_installed(*json.loads(find_dockerfile_arguments("HEALTHCHECK CMD")[0]))
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert environment.http_get(container[probe]["httpGet"]["path"].removeprefix("/")).status == HTTPStatus.OK


def test_serving_only_environment_labels_like_the_development_environment(serving_bin_directory, bundle, tmp_path):
    bundle.save(tmp_path / "bundle")
    records = parse_jsonl(DEMO_CHATS_PATH.read_bytes())
    records += [{"conversation_id": "edge-cases", "text": text} for text in EDGE_CASE_TEXTS]
    arguments = ["label", write_jsonl(tmp_path / "input.jsonl", records), "--model", tmp_path / "bundle"]
    if "acts" in bundle.tasks:
        arguments.append("--explain")
    labels = parse_jsonl(run_command(serving_bin_directory / "turnstream", *arguments, cwd=tmp_path).stdout)
    assert len(labels) == len(records)
    assert labels == parse_jsonl(run_command("turnstream", *arguments).stdout)


def test_manifests_are_valid_and_consistent():
    for name in ("worker", "nightly"):
        kubernetes_validate.validate(load_yaml(f"kubernetes/{name}.yaml"), "1.37", strict=True)
    [config_map] = load_yaml("kubernetes/kustomization.yaml")["configMapGenerator"]
    settings = load_settings(dict(literal.split("=") for literal in config_map["literals"]))
    trigger = load_yaml("kubernetes/scaling.yaml")["spec"]["triggers"][0]["metadata"]
    assert trigger["bootstrapServers"] == settings.broker
    assert trigger["consumerGroup"] == settings.group
    assert "topic" not in trigger  # KEDA would ignore the lag of the keyed topic

    services = load_yaml("compose.yaml")["services"]
    compose_settings = load_settings(services["worker"]["environment"])
    assert compose_settings.broker in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert all(port.startswith("127.0.0.1:") for service in services.values() for port in service.get("ports", ()))


def write_prometheus_config(directory, worker_port):
    """Write the shipped configuration and alert rules, changed to scrape `worker_port` every second as job `test`."""
    config = load_yaml("monitoring/prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"] = [{"job_name": "test", "static_configs": [{"targets": [f"{HOST}:{worker_port}"]}]}]
    config_path = directory / "prometheus.yml"
    config_path.write_text(yaml.safe_dump(config))
    shutil.copy(DEPLOY_DIRECTORY / "monitoring/alerts.yaml", directory)
    return config_path


def test_prometheus_evaluates_the_rules_and_every_panel_has_data(environment):
    environment.configure(http_port=find_free_port())
    environment.start_worker()
    config_path = write_prometheus_config(environment.directory, environment.settings.http_port)
    panels = json.loads((DEPLOY_DIRECTORY / "monitoring/dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$job", "test").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel["targets"]
    ]
    prometheus = PrometheusServer(environment.directory / "prometheus", config_path)

    def has_expected_results():
        environment.send_records([(b"c", b'{"text": "I need a cab"}'), (b"c", b"invalid")])
        [rule_group] = prometheus.query_api("rules")["groups"]
        firing_alerts = [rule["name"] for rule in rule_group["rules"] if rule.get("state") == "firing"]
        return (
            all(rule["health"] == "ok" for rule in rule_group["rules"])
            and firing_alerts == ["TurnstreamDeadLetters"]
            and all(prometheus.query_api("query", query=query)["result"] for query in queries)
        )

    with run_server(prometheus):
        environment.wait_until(has_expected_results)
