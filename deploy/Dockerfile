# From the repository's root: docker build -f deploy/Dockerfile -t labcue .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE ./
COPY src src
RUN python -m venv /opt/labcue && /opt/labcue/bin/pip install --no-cache-dir --constraint constraints.txt '.[apprise,postgres]'

FROM python:3.11-slim
COPY --from=build /opt/labcue /opt/labcue
RUN useradd --uid 10001 --no-create-home labcue && install -d -o labcue -m 700 /labcue
USER 10001
# Mount your settings as /labcue/labcue.toml. Without a trusted client in them, labcue refuses this address.
WORKDIR /labcue
ENV PATH=/opt/labcue/bin:$PATH LABCUE_SERVER__HOST=0.0.0.0
# Cards and pages, the watcher's pages, and HL7 v2.
EXPOSE 8080 8081 2575
ENTRYPOINT ["labcue"]
CMD ["serve"]
