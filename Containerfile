# wavetap, with CUDA's or ROCm's user-space libraries. This file is linted; it has NOT been built.
#
#   podman build --build-arg CUDA_VERSION=13.0 --tag wavetap:cuda .
#   podman build --build-arg ROCM_VERSION=6.3.3 --tag wavetap:rocm .

FROM docker.io/library/rust:1.89-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/wavetap --root /opt/wavetap \
    && scripts/install-sdk /opt/wavetap

FROM docker.io/library/ubuntu:24.04
# Declared after FROM: an argument from before it is empty in the steps that follow.
ARG CUDA_VERSION=""
ARG ROCM_VERSION=""
ARG DEBIAN_FRONTEND=noninteractive
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]

# The vendor's version is pinned by the argument, and Ubuntu keeps only the latest of its own packages.
# hadolint ignore=DL3008
RUN if [[ -z "${CUDA_VERSION}${ROCM_VERSION}" || ( -n "${CUDA_VERSION}" && -n "${ROCM_VERSION}" ) ]]; then \
        echo "Give one of --build-arg CUDA_VERSION=13.0 and --build-arg ROCM_VERSION=6.3.3" >&2; \
        exit 1; \
    fi; \
    apt-get update; \
    apt-get install --yes --no-install-recommends ca-certificates curl ocl-icd-libopencl1; \
    if [[ -n "${CUDA_VERSION}" ]]; then \
        curl --fail --silent --show-error --location --output /tmp/keyring.deb \
            https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64/cuda-keyring_1.1-1_all.deb; \
        dpkg --install /tmp/keyring.deb; \
        rm /tmp/keyring.deb; \
        IFS=. read -r major minor _ <<<"${CUDA_VERSION}"; \
        packages=("cuda-cudart-${major}-${minor:-0}" "cuda-cupti-${major}-${minor:-0}"); \
    else \
        curl --fail --silent --show-error --location --output /etc/apt/keyrings/rocm.asc \
            https://repo.radeon.com/rocm/rocm.gpg.key; \
        echo "deb [arch=amd64 signed-by=/etc/apt/keyrings/rocm.asc] https://repo.radeon.com/rocm/apt/${ROCM_VERSION} noble main" \
            >/etc/apt/sources.list.d/rocm.list; \
        printf 'Package: *\nPin: release o=repo.radeon.com\nPin-Priority: 600\n' >/etc/apt/preferences.d/rocm; \
        echo /opt/rocm/lib >/etc/ld.so.conf.d/rocm.conf; \
        packages=(rocm-hip-runtime rocprofiler-sdk); \
    fi; \
    apt-get update; \
    apt-get install --yes --no-install-recommends "${packages[@]}"; \
    rm -rf /var/lib/apt/lists/*

COPY --from=build /opt/wavetap/ /usr/local/
RUN ldconfig
ENV PATH="/opt/rocm/bin:${PATH}" NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["wavetap", "doctor"]
