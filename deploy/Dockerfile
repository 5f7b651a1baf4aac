# From the repository's root:
#   docker build -f deploy/Dockerfile -t turnstream .
#   docker build -f deploy/Dockerfile -t turnstream-train --build-arg EXTRAS=train,s3 .
FROM python:3.14-slim AS build
ARG EXTRAS=s3
WORKDIR /source
COPY constraints.txt constraints-serving.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt uv && uv venv /opt/turnstream
COPY pyproject.toml README.md ./
COPY models models
COPY stream_app stream_app
COPY training training
RUN case "$EXTRAS" in *train*|*reproduce*) pins=constraints.txt ;; *) pins=constraints-serving.txt ;; esac && \
    uv pip install --python /opt/turnstream --compile-bytecode --torch-backend cpu \
        --constraints "$pins" --build-constraints "$pins" ".[$EXTRAS]"

FROM python:3.14-slim
COPY --from=build /opt/turnstream /opt/turnstream
ENV PATH=/opt/turnstream/bin:$PATH HOME=/tmp USER=turnstream TURNSTREAM_HTTP_PORT=9464
USER 10001:10001
WORKDIR /tmp
EXPOSE 9464
HEALTHCHECK CMD ["python", "-c", "import os, urllib.request as u; u.urlopen('http://127.0.0.1:%s/healthz' % os.environ['TURNSTREAM_HTTP_PORT'])"]
CMD ["faust", "-A", "stream_app.app", "worker"]
