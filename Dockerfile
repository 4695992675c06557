FROM python:3.11-slim-bookworm
WORKDIR /opt/cholec-search
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt '.[server]' \
    && useradd --create-home --uid 1000 cholec \
    && install -d -o cholec /workspace /artifacts
USER cholec
WORKDIR /workspace
ENV CHOLEC_WORKSPACE=/workspace
