# The kernel's observer, for examples/kernel.yml. It begins as Dockerfile does, to share its layers.

FROM python:3.13-slim AS wheel
WORKDIR /source
COPY requirements/build.txt .
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r build.txt
COPY pyproject.toml README.md LICENSE ./
COPY addons addons
COPY sidecar sidecar
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /wheel .

FROM python:3.13-slim AS runtime
COPY requirements/runtime.txt /tmp/
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r /tmp/runtime.txt

FROM runtime AS probes
RUN apt-get update && apt-get install --yes --no-install-recommends clang libbpf-dev
COPY --from=wheel /wheel /tmp/wheel
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl \
    && mkdir /probes && cp --parents "$(seamwitness kernel build)" /probes

FROM runtime
RUN apt-get update && apt-get install --yes --no-install-recommends libbpf1 \
    && rm -r /var/lib/apt/lists/*
COPY --from=wheel /wheel /tmp/wheel
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl && rm -r /tmp/wheel /tmp/runtime.txt
COPY --from=probes /probes /

ENV SEAMWITNESS_DATA=/data
CMD ["seamwitness", "kernel", "--help"]
