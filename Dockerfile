# Any Debian image with Python 3.14 and its venv module.
ARG BASE=docker.io/library/python:3.14-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt ./
COPY scripts/install-cpu-torch scripts/install-gensim scripts/
RUN apt-get update && apt-get install --yes --no-install-recommends g++
# `cpu`, or `cuda` for PyPI's build of PyTorch, which is several GB larger.
ARG TORCH=cpu
RUN python3 -m venv /opt/hyperfill \
    && /opt/hyperfill/bin/pip install --quiet 'pip>=26.3' \
    && { [ "$TORCH" = cuda ] || scripts/install-cpu-torch /opt/hyperfill; } \
    && scripts/install-gensim /opt/hyperfill
# The dependencies are a separate layer, so that a code change does not reinstall them.
COPY pyproject.toml README.md LICENSE ./
RUN /opt/hyperfill/bin/pip install --quiet --constraint constraints.txt --only-deps '.[bigg,deepwalk]'
COPY hyperfill hyperfill
COPY hyperfill_shared hyperfill_shared
COPY app app
COPY models models
COPY migrations migrations
RUN /opt/hyperfill/bin/pip install --quiet --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --create-home hyperfill && install -d -o hyperfill /data /var/cache/hyperfill
COPY --from=build /opt/hyperfill /opt/hyperfill
ENV PATH=/opt/hyperfill/bin:$PATH XDG_CACHE_HOME=/var/cache NUMBA_CACHE_DIR=/var/cache/hyperfill
USER 10001
WORKDIR /data
# Cache the kernels, the compound table and the catalogue. On another type of CPU, a container recompiles the kernels.
RUN python -c "from models.warmup import warm_up_every_method; warm_up_every_method()" \
    && python -c "from app import catalogue; catalogue.build_caches()"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as c; h = c.HTTPConnection('127.0.0.1', 8000); h.request('GET', '/health'); exit(h.getresponse().status != 200)"]
ENTRYPOINT ["hyperfill"]
CMD ["serve", "--host", "0.0.0.0"]
