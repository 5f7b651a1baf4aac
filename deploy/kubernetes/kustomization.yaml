# kubectl apply -k deploy/kubernetes, once the names below are your own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [worker.yaml, scaling.yaml, nightly.yaml]
images:
  - {name: turnstream, newName: registry.example.com/turnstream, newTag: "0.3.0"}
  - {name: turnstream-train, newName: registry.example.com/turnstream-train, newTag: "0.3.0"}
configMapGenerator:
  # Passwords and AWS_* keys go in a Secret named turnstream.
  - name: turnstream
    literals:
      - TURNSTREAM_BROKER=kafka.kafka.svc:9092
      - TURNSTREAM_REDIS_URL=redis://redis:6379
      - TURNSTREAM_REGISTRY=s3://models/turnstream
      - TURNSTREAM_GROUP=turnstream
      - TURNSTREAM_INPUT_TOPIC=utterances
