"""TLS, SASL, ACLs, Redis Cluster and Sentinel, each on a real local server."""

import asyncio
import subprocess
from contextlib import ExitStack, closing
from functools import partial

import pytest
import redis
import trustme
import uvloop
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from deploy.binaries import find_java, get_kafka_classpath
from deploy.servers import HOST, KafkaServer, RedisServer, find_free_port
from models.errors import TurnstreamError
from stream_app.kafka.admin import ensure_topics
from stream_app.kafka.clients import create_admin_client, open_client
from stream_app.kafka.internal_topics import describe_changelog_topic, describe_control_topic, ensure_internal_topic
from stream_app.settings import load_settings
from tests.support.assertions import assert_matches_reference_run
from tests.support.commands import wait_until
from tests.support.data import REPOSITORY_ROOT, generate_conversations
from tests.support.environment import IntegrationEnvironment, build_setting_variables
from tests.support.servers import FakeTokenEndpoint, SentinelServer, build_unsigned_token, run_server

PASSWORD = "hunter2hunter2"
SECURITY_PACKAGE = "org.apache.kafka.common.security"


class SecuredKafkaServer(KafkaServer):
    """A broker whose plaintext listener is unrestricted, and whose SSL and SASL_SSL listeners enforce ACLs."""

    def __init__(self, directory, certificate_directory):
        ports = {listener: find_free_port() for listener in ("PLAINTEXT", "CONTROLLER", "SSL", "SASL_SSL")}
        properties = {
            "listeners": ",".join(f"{listener}://{HOST}:{port}" for listener, port in ports.items()),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": certificate_directory / "keystore",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificate_directory / "ca",
            "ssl.principal.mapping.rules": "RULE:.*CN=client.*/worker/",
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f'{SECURITY_PACKAGE}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";'
            ),
            # The broker then closes a connection when its token expires.
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": "3600000",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{SECURITY_PACKAGE}.plain.PlainLoginModule required user_worker="{PASSWORD}" user_nobody="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                f"{SECURITY_PACKAGE}.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "auto.create.topics.enable": "false",
        }
        super().__init__(directory, ports["PLAINTEXT"], ports["CONTROLLER"], properties)
        self.mutual_tls_variables = build_setting_variables(
            broker=f"{HOST}:{ports['SSL']}",
            kafka_ca_file=certificate_directory / "ca",
            kafka_cert_file=certificate_directory / "client",
        )
        self.sasl_variables = build_setting_variables(
            broker=f"{HOST}:{ports['SASL_SSL']}",
            kafka_ca_file=certificate_directory / "ca",
            kafka_username="worker",
            kafka_password=PASSWORD,
        )

    def run_tool(self, main_class, *args):
        java_command = [find_java(), "-XX:TieredStopAtLevel=1", "-cp", get_kafka_classpath()]
        command = [*java_command, main_class, "--bootstrap-server", self.address, *args]
        subprocess.run(command, check=True, capture_output=True)

    def add_worker_acl(self, *args):
        self.run_tool("org.apache.kafka.tools.AclCommand", "--add", "--allow-principal=User:worker", *args)


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "other-ca")
    for name in ("server", "client"):
        authority.issue_cert(HOST, common_name=name).private_key_and_cert_chain_pem.write_to_path(directory / name)
    server_pem = (directory / "server").read_bytes()
    certificate_chain = server_pem[server_pem.index(b"-----BEGIN CERT") :]
    # Java accepts only PKCS #8 private keys.
    key = load_pem_private_key(server_pem, None).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (directory / "keystore").write_bytes(key + certificate_chain)
    return directory


@pytest.fixture(scope="module")
def secured_broker(tmp_path_factory, certificate_directory):
    with run_server(SecuredKafkaServer(tmp_path_factory.mktemp("secured-kafka"), certificate_directory)) as server:
        yield server


@pytest.fixture(scope="module")
def secured_environment(tmp_path_factory, secured_broker):
    """An environment on `secured_broker` in which the user `worker` has only the documented ACLs."""
    directory = tmp_path_factory.mktemp("secured")
    with (
        run_server(RedisServer(directory / "redis", find_free_port())) as redis_server,
        closing(
            IntegrationEnvironment(secured_broker, redis_server, directory, delivery="exactly_once")
        ) as environment,
    ):
        settings = environment.settings
        environment.create_topics()
        add_acl = secured_broker.add_worker_acl
        add_acl("--operation=Read", f"--topic={settings.input_topic}", f"--group={settings.group}")
        for topic in (describe_changelog_topic(settings, settings.partitions), describe_control_topic(settings)):
            environment.call_admin(partial(ensure_internal_topic, topic=topic))
        add_acl("--operation=Read", f"--topic={settings.changelog_topic}", f"--topic={settings.control_topic}")
        add_acl(
            "--operation=Write", *(f"--topic={topic}" for topic in (*settings.output_topics, settings.changelog_topic))
        )
        add_acl("--operation=Write", f"--transactional-id={settings.group}-", "--resource-pattern-type=prefixed")
        secured_broker.run_tool(
            "org.apache.kafka.tools.ConfigCommand",
            "--alter",
            "--entity-type=users",
            "--entity-name=worker",
            f"--add-config=SCRAM-SHA-512=[password={PASSWORD}]",
        )
        yield environment


def run_doctor(environment, variables):
    """Return the exit code and output of `doctor`, after asserting that the output omits the password."""
    result = environment.run_cli("doctor", check=False, variables=variables)
    output = (result.stdout + result.stderr).decode()
    assert PASSWORD not in output
    return result.returncode, output


def test_mutual_tls_and_sasl_with_only_the_documented_acls(secured_environment, secured_broker):
    environment = secured_environment
    plain_variables = secured_broker.sasl_variables
    scram_variables = plain_variables | build_setting_variables(kafka_sasl="SCRAM-SHA-512")
    records = []
    for seed, variables in enumerate([secured_broker.mutual_tls_variables, plain_variables, scram_variables]):
        worker = environment.start_worker(**variables)
        new_records = generate_conversations(5, seed)
        environment.send_utterances(new_records)
        records += new_records
        assert_matches_reference_run(environment, records, allow_duplicates=False)
        environment.stop_worker(worker)
    exit_code, output = run_doctor(environment, plain_variables)
    assert exit_code == 0, output
    assert PASSWORD not in environment.read_log()


def test_tls_connection_closes_when_its_last_request_arrives_with_close_notify(secured_broker):
    settings = load_settings(secured_broker.mutual_tls_variables)

    async def close_after_request():
        async with open_client(create_admin_client(settings), settings) as admin:
            connection = await admin._client._get_conn(admin._client.get_random_node())
            response = connection.send(MetadataRequest([]))
            # uvloop writes the request and close_notify in one call. Its own shutdown timeout is 30 seconds.
            await asyncio.wait_for(connection.close(), 20)
            with pytest.raises(KafkaConnectionError):
                await response

    for _ in range(3):
        uvloop.run(close_after_request())


def test_oauthbearer_survives_token_expiry_and_an_issuer_outage(secured_environment, secured_broker):
    environment = secured_environment
    with FakeTokenEndpoint("worker", PASSWORD, lifetime_seconds=5) as endpoint:
        variables = secured_broker.sasl_variables | build_setting_variables(
            kafka_sasl="OAUTHBEARER", kafka_token_url=endpoint.url, kafka_sasl_extensions="logicalCluster=lkc-1"
        )

        def label_next_turn():
            label_count = environment.read_keys(environment.settings.labels_topic).count(b"oauth")
            environment.send_utterances([{"conversation_id": "oauth", "text": "Hello"}])
            environment.wait_until(
                lambda: environment.read_keys(environment.settings.labels_topic).count(b"oauth") > label_count
            )

        endpoint.is_available = False
        worker = environment.start_worker(**variables)
        environment.wait_for_log("waiting: TURNSTREAM_KAFKA_TOKEN_URL returned HTTP 503", worker)
        endpoint.is_available = True
        label_next_turn()

        endpoint.is_available = False
        log_length = len(environment.read_log(worker))
        environment.wait_until(lambda: "returned HTTP 503" in environment.read_log(worker)[log_length:])
        endpoint.is_available = True
        label_next_turn()
        environment.stop_worker(worker)
    labels = environment.wait_for_labels(2)
    assert [label["turn"] for label in labels if label["conversation_id"] == "oauth"] == [0, 1]
    assert PASSWORD not in environment.read_log()


def test_oauthbearer_reads_a_token_file_and_reports_a_rejected_token(secured_environment, secured_broker, tmp_path):
    token_path = tmp_path / "token"
    overrides = {"kafka_username": "", "kafka_password": "", "kafka_sasl": "OAUTHBEARER"}
    settings = load_settings(
        secured_broker.sasl_variables | build_setting_variables(kafka_token_file=token_path, **overrides)
    )

    async def list_topics():
        async with open_client(create_admin_client(settings), settings) as admin:
            return await admin.list_topics()

    token_path.write_text(build_unsigned_token("worker", lifetime_seconds=-60))
    with pytest.raises(TurnstreamError, match=r"authentication failed.*TURNSTREAM_KAFKA_TOKEN"):
        asyncio.run(list_topics())
    token_path.write_text(build_unsigned_token("worker", lifetime_seconds=600) + "\n")
    assert secured_environment.settings.input_topic in asyncio.run(list_topics())


def test_worker_without_access_to_an_internal_topic_exits_with_instructions(secured_environment, secured_broker):
    environment = secured_environment
    group = f"{environment.settings.group}-upgraded"
    variables = secured_broker.sasl_variables | build_setting_variables(group=group)

    def assert_refused(instructions):
        worker = environment.start_worker(**variables)
        assert worker.wait(60) == 1
        exit_code, output = run_doctor(environment, variables)
        assert exit_code == 1
        assert instructions in environment.read_log(worker)
        assert instructions in output

    assert_refused(f"--create --topic {group}-changelog --partitions 4 --config cleanup.policy=compact")
    environment.call_admin(lambda admin: ensure_topics(admin, [f"{group}-changelog", f"{group}-control"], 4))
    secured_broker.add_worker_acl("--operation=Write", f"--topic={group}-changelog", f"--topic={group}-control")
    secured_broker.add_worker_acl("--operation=Read", f"--topic={group}-changelog")
    assert_refused(f"not authorized for Read on topic {group}-control")


def test_doctor_diagnoses_kafka_security_errors(secured_environment, secured_broker, certificate_directory):
    sasl = secured_broker.sasl_variables
    read_only_topic = secured_environment.settings.input_topic
    for variables, overrides, expected_error in [
        (sasl, {"kafka_password": "wrong"}, "authentication failed"),
        (sasl, {"kafka_ca_file": certificate_directory / "other-ca"}, "certificate verification failed"),
        (sasl, {"kafka_username": "nobody"}, "not authorized to use consumer group"),
        (sasl, {"labels_topic": read_only_topic, "input_topic": "other"}, "not authorized to write"),
        (secured_broker.mutual_tls_variables, {"kafka_cert_file": ""}, "closed the connection"),
        (sasl, {"broker": secured_broker.address}, "cannot reach Kafka"),  # no fallback to plaintext
    ]:
        exit_code, output = run_doctor(secured_environment, variables | build_setting_variables(**overrides))
        assert exit_code == 1, output
        assert expected_error in output


def test_redis_with_tls_and_the_documented_acl(environment, certificate_directory):
    documentation = (REPOSITORY_ROOT / "docs/security.md").read_text()
    [acl_command] = [line for line in documentation.splitlines() if line.startswith("ACL SETUSER")]
    tls_port = find_free_port()
    server_pem = str(certificate_directory / "server")
    arguments = ["--tls-port", str(tls_port), "--tls-auth-clients", "no"]
    arguments += ["--tls-cert-file", server_pem, "--tls-key-file", server_pem]
    with run_server(RedisServer(environment.directory / "tls", find_free_port(), arguments)) as server:
        with redis.Redis.from_url(server.url) as admin:
            admin.execute_command(*acl_command.replace("PASSWORD", PASSWORD).split())
            admin.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", "1gb")
        url = f"rediss://turnstream:{PASSWORD}@{HOST}:{tls_port}?ssl_ca_certs={certificate_directory / 'ca'}"
        for redis_url, expected_message in [
            (url.removesuffix("/ca") + "/other-ca", b"certificate verification failed"),
            (url.replace(PASSWORD, "wrong"), b"invalid username-password"),
            (url, b"set maxmemory-policy to noeviction"),
        ]:
            result = environment.run_cli("doctor", check=False, variables={"TURNSTREAM_REDIS_URL": redis_url})
            assert expected_message in result.stdout
        environment.start_worker(TURNSTREAM_REDIS_URL=url)
        records = generate_conversations(20)
        environment.send_utterances(records)
        assert_matches_reference_run(environment, records, allow_duplicates=False)


def test_redis_cluster(environment):
    bus_ports = [find_free_port(), find_free_port()]
    slot_ranges = [(0, 8191), (8192, 16383)]
    nodes = []
    clients = []
    with ExitStack() as exit_stack:
        for bus_port, slot_range in zip(bus_ports, slot_ranges, strict=True):
            arguments = ["--cluster-enabled", "yes", "--cluster-port", str(bus_port)]
            node = RedisServer(environment.directory / f"node-{bus_port}", find_free_port(), arguments)
            nodes.append(exit_stack.enter_context(run_server(node)))
            client = exit_stack.enter_context(redis.Redis.from_url(node.url))
            client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slot_range)
            clients.append(client)
        clients[0].execute_command("CLUSTER", "MEET", HOST, nodes[1].port, bus_ports[1])
        wait_until(
            lambda: all("ok" in str(client.execute_command("CLUSTER INFO")["cluster_state"]) for client in clients)
        )
        environment.configure(redis_url=nodes[0].url, redis_cluster=True, partitions=16)
        environment.start_worker()
        records = generate_conversations(80)
        environment.send_utterances(records)
        assert_matches_reference_run(environment, records, allow_duplicates=False)
        assert all(client.dbsize() for client in clients)
        environment.run_cli("show", records[0]["conversation_id"])
        environment.run_cli("doctor")


def test_sentinel_fails_over_to_a_lagging_replica(environment, redis_server):
    primary_port = str(redis_server.port)
    replica = RedisServer(environment.directory / "replica", find_free_port(), ["--replicaof", HOST, primary_port])
    directives = [f"sentinel monitor main {HOST} {primary_port} 1", "sentinel down-after-milliseconds main 3000"]
    with ExitStack() as exit_stack:
        environment.redis.config_set("repl-diskless-sync-delay", 0)
        exit_stack.enter_context(run_server(replica))
        wait_until(lambda: environment.redis.info().get("slave0", {}).get("state") == "online")
        sentinel = SentinelServer(environment.directory / "sentinel", find_free_port(), directives)
        exit_stack.enter_context(run_server(sentinel))
        environment.configure(redis_url="redis://main", redis_sentinels=f"{HOST}:{sentinel.port}")
        environment.start_worker()
        records = generate_conversations(100)
        environment.send_utterances(records[:400])
        environment.wait_until_committed()

        # Disconnect the replica, and prevent it from reconnecting.
        with redis.Redis.from_url(replica.url) as replica_client:
            replica_client.config_set("masterauth", "wrong")
        environment.redis.client_kill_filter(_type="replica")
        environment.send_utterances(records[400:800])
        environment.wait_until_committed()

        redis_server.stop()
        environment.send_utterances(records[800:])
        assert_matches_reference_run(environment, records, allow_duplicates=False)
        assert "Redis is behind" in environment.read_log()
        environment.run_cli("show", records[0]["conversation_id"])
