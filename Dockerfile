FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
ENV UV_PROJECT_ENVIRONMENT=/opt/threadcrew UV_COMPILE_BYTECODE=1
# Dependencies first, so that a change to the source does not install them again.
RUN uv sync --frozen --all-extras --no-install-project
COPY bot bot
COPY cogs cogs
RUN uv sync --frozen --all-extras --no-editable

FROM python:3.13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates fontconfig fonts-wqy-microhei git tini \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir --only-binary :all: pandas matplotlib openpyxl \
    && useradd --uid 1000 --create-home threadcrew \
    && install --directory --owner threadcrew --group threadcrew --mode 700 /data
COPY --from=build /opt/threadcrew /opt/threadcrew
# Last, so that an agent's python3 is the one that has pandas.
ENV PATH=$PATH:/opt/threadcrew/bin THREADCREW_HOME=/data
USER threadcrew
WORKDIR /home/threadcrew
VOLUME /data
# tini reaps the processes that agents' commands leave behind.
ENTRYPOINT ["tini", "--", "threadcrew"]
CMD ["run"]
