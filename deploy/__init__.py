"""Running turnstream: local Kafka and Redis, and the demo."""
