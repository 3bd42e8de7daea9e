FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/tradeoff && /opt/tradeoff/bin/pip install --no-cache-dir /source

FROM python:3.15-slim
COPY --from=build /opt/tradeoff /opt/tradeoff
RUN useradd --uid 1000 --create-home --home-dir /data tradeoff
# The installed package is read-only to this user, so compiled code is cached in their home.
ENV PATH=/opt/tradeoff/bin:$PATH NUMBA_CACHE_DIR=/data/compiled PYTHONUNBUFFERED=1
USER tradeoff
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tradeoff"]
CMD ["serve", "--host", "0.0.0.0"]
