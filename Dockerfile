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
ENTRYPOINT ["hpsearch"]
CMD ["--help"]
