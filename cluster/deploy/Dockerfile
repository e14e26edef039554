# From the repository's root: docker build -f cluster/deploy/Dockerfile -t hpe .
FROM python:3.11-slim
COPY . /source
RUN pip install --no-cache-dir "/source[s3]" && rm -r /source && useradd --create-home --uid 1000 hpe
USER 1000
WORKDIR /home/hpe
CMD ["hpe", "--help"]
