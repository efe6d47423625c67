# From the project's root: docker build -f deploy/Dockerfile -t driftband .
FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/driftband \
    && /opt/driftband/bin/pip install --no-cache-dir --constraint /source/deploy/constraints.txt "/source[registry]"

FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --create-home driftband \
    && install -d -o driftband /var/lib/driftband /opt/kernels
COPY --from=build /opt/driftband /opt/driftband
COPY deploy/entrypoint /usr/local/bin/
USER 10001
WORKDIR /var/lib/driftband
# Kernels compiled for the builder's own processor would be compiled again on any other.
ENV PATH=/opt/driftband/bin:$PATH NUMBA_CPU_NAME=generic
RUN NUMBA_CACHE_DIR=/opt/kernels driftband demo --out /tmp/demo && rm -r /tmp/demo
# A container's loopback is out of reach of its probes. Publish the port with care: it has no password.
ENV NUMBA_CACHE_DIR=/tmp/kernels DRIFTBAND_HTTP__HOST=0.0.0.0 DRIFTBAND_HTTP__PORT=8470
EXPOSE 8470
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/healthz')"]
ENTRYPOINT ["tini", "--", "entrypoint"]
CMD ["run"]
