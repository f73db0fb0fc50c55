# From the repository's root:
#     docker build -f packaging/Dockerfile -t copse .
#     docker build -f packaging/Dockerfile -t copse-cuda --build-arg GPU=1 .
FROM mambaorg/micromamba:2-debian12-slim AS build
USER root
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
ARG GPU=
COPY . /source
RUN make -C /source install install-python GPU=$GPU PREFIX=/opt/copse PYTHON_SITE=/opt/copse/python

FROM debian:12-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata \
        python3 python3-pip \
    && pip install --no-cache-dir --break-system-packages "cloudpickle>=3" \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home copse
COPY --from=build /opt/copse /opt/copse
# The driver is the host's. NVIDIA's runtime adds it when asked, and GKE mounts it in /usr/local/nvidia.
ENV PATH=/opt/copse/bin:/usr/bin:/bin \
    PYTHONPATH=/opt/copse/python \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001
CMD ["copse", "--help"]
