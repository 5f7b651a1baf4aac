"""`make services` and `make stop`."""

import click

from deploy.conda import LOCAL_DIRECTORY
from deploy.servers import KafkaServer, RedisServer, Server


def start_services(kafka_port: int, redis_port: int) -> None:
    """Start Redis and Kafka unless they are running, and print their addresses."""
    redis_server = RedisServer(LOCAL_DIRECTORY / f"redis-{redis_port}", redis_port)
    broker = KafkaServer(LOCAL_DIRECTORY / f"kafka-{kafka_port}", kafka_port, controller_port=kafka_port + 1)
    redis_server.start()
    broker.start()
    click.echo(f"Kafka is on {broker.address} and Redis on {redis_server.url}; `make stop` stops them")


def stop_services() -> None:
    """Stop every server that this checkout started, on any port."""
    for pid_path in LOCAL_DIRECTORY.glob("*/pid"):
        Server(pid_path.parent, 0).stop()


@click.command()
@click.argument("action", type=click.Choice(["start", "stop"]))
@click.option("--kafka-port", default=9092, help="Broker port. The controller uses the next port.")
@click.option("--redis-port", default=6379)
def main(action: str, kafka_port: int, redis_port: int) -> None:
    """Start or stop the local Kafka and Redis servers."""
    if action == "start":
        start_services(kafka_port, redis_port)
    else:
        stop_services()


if __name__ == "__main__":
    main()
