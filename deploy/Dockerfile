# From the repository's root: docker build -f deploy/Dockerfile -t specclust-dask:0.2.0 .
FROM python:3.13-slim AS build
COPY pyproject.toml README.md /source/
COPY specclust_dask /source/specclust_dask
RUN python -m venv /opt/specclust && /opt/specclust/bin/pip install --no-cache-dir "/source[s3]"

FROM python:3.13-slim
COPY --from=build /opt/specclust /opt/specclust
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp specclust
ENV PATH=/opt/specclust/bin:$PATH
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["specclust"]
CMD ["--help"]
