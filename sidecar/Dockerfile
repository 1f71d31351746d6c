# From the repository's root: docker build -f sidecar/Dockerfile -t seamwitness .

FROM python:3.13-slim AS wheel
WORKDIR /source
COPY requirements/build.txt .
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r build.txt
COPY pyproject.toml README.md LICENSE ./
COPY addons addons
COPY sidecar sidecar
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --wheel-dir /wheel .

FROM python:3.13-slim
COPY requirements/runtime.txt /tmp/
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r /tmp/runtime.txt
COPY --from=wheel /wheel /tmp/wheel
# A new volume takes the owner and mode of its mount point, so nobody has to chown one.
# An agent of any uid can write its ledger.
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl \
    && rm -r /tmp/wheel /tmp/runtime.txt \
    && useradd --uid 10001 --no-create-home --home-dir /tmp seamwitness \
    && install -d -o seamwitness -g seamwitness -m 700 \
        /data /data/keys /data/content-key /data/ca /data/api /data/received \
        /data/sockets /data/sockets/proxy /data/sockets/api /data/sockets/kernel \
    && install -d -o seamwitness -g seamwitness -m 755 /certs /ledgers /demo \
    && install -d -m 1777 /ledger /ledgers/default

USER 10001:10001
ENV SEAMWITNESS_DATA=/data SEAMWITNESS_CERTS=/certs
CMD ["seamwitness", "--help"]
