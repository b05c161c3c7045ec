FROM python:3.13-slim

COPY pyproject.toml README.md /source/
COPY hpsearch /source/hpsearch
RUN pip install --no-cache-dir "/source[cluster,onnx,postgres,service]" \
    && rm -r /source \
    && useradd --create-home --uid 1000 hpsearch \
    && mkdir -p /work/runs /work/service /var/cache/hpsearch \
    && chown -R hpsearch /work /var/cache/hpsearch
COPY studies /opt/studies

USER hpsearch
# Machine code suits one kind of processor. On another, the first run compiles again.
ENV NUMBA_CACHE_DIR=/var/cache/hpsearch
RUN python -c "from hpsearch.nn import ensure_compiled; ensure_compiled(lambda: None)"

WORKDIR /work
VOLUME /work/runs /work/service
EXPOSE 5000 8000 8080
# SageMaker expects root: build with --build-arg RUN_AS=root.
ARG RUN_AS=hpsearch
USER $RUN_AS
# SageMaker starts the image with the one argument `serve`, and has put the model in /opt/ml/model.
ENTRYPOINT ["sh", "-c", "[ \"$*\" = serve ] && [ -d /opt/ml/model ] && set -- serve-model /opt/ml/model --host 0.0.0.0 --port \"${SAGEMAKER_BIND_TO_PORT:-8080}\"; exec hpsearch \"$@\"", "hpsearch"]
CMD ["--help"]
