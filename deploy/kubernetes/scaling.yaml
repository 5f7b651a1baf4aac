# Needs KEDA. It runs no more workers than the group's topics have partitions.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: turnstream}
spec:
  scaleTargetRef: {name: turnstream}
  minReplicaCount: 1 # quiet conversations are closed by a running worker
  maxReplicaCount: 16
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: turnstream
        # Without `topic`, KEDA sums the lag of all the group's topics, which includes the keyed topic of REKEY.
        offsetResetPolicy: earliest
        # Offsets are committed once a second, so a worker that keeps up still shows a second's records as lag.
        lagThreshold: "50000"
