# The environment of a GPU runner. torch's wheels bring CUDA, so the host needs only its driver and NVIDIA's
# container toolkit. docs/ci.md has the commands.
FROM python:3.11-slim-bookworm

# git for --detcheck-against, g++ for torch.compile, and the two libraries for OpenCV.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ git libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*

# Pin these to what you ship: they are under test.
ARG TORCH="torch torchvision"
RUN pip install --no-cache-dir ${TORCH}

ARG EXTRAS=hf
COPY pyproject.toml README.md /tmp/detcheck/
COPY detcheck /tmp/detcheck/detcheck
RUN pip install --no-cache-dir "/tmp/detcheck[${EXTRAS}]" && rm -rf /tmp/detcheck

# `utility` brings NVML. Containers that share a card must also share /locks.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility DETCHECK_LOCKS=/locks HOME=/home/runner USER=runner
RUN useradd --create-home runner && install -d -m 1777 /locks /home/runner /project
USER runner
WORKDIR /project
CMD ["pytest", "benchmarks", "--detcheck-device=cuda"]
