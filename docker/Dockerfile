# Build from the repository's root: docker build -f docker/Dockerfile -t anydensity .
FROM python:3.13-slim AS build
RUN python -m venv /opt/anydensity
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY models /src/models
COPY streamer /src/streamer
RUN /opt/anydensity/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[avro]"

FROM python:3.13-slim
RUN useradd --uid 10001 --user-group --no-create-home anydensity \
    && install --directory --owner 10001 --group 0 --mode 0770 /data
COPY --from=build /opt/anydensity /opt/anydensity
# Kernels are compiled for the processor at hand, so they are cached beside the state.
ENV PATH=/opt/anydensity/bin:$PATH \
    NUMBA_CACHE_DIR=/data/kernels \
    ANYDENSITY_LISTEN=0.0.0.0:8750
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8750
HEALTHCHECK --start-period=2m CMD ["python", "-c", "from urllib.request import urlopen; urlopen('http://127.0.0.1:8750/healthz')"]
ENTRYPOINT ["anydensity"]
CMD ["serve", "--state", "/data/state"]
