WORKER = "workers/crop/Dockerfile"
CUDA = "FROM nvidia/cuda:12.4.1-base-ubuntu22.04\n"
SLIM = "FROM python:3.12-slim\n"
ON_CPU = 'LABEL isGPUWorker="false"\n'
ON_GPU = 'LABEL isGPUWorker="true"\n'
MISROUTED = "gpu-image-on-cpu-queue"
