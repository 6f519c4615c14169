# Put the bundles in deploy/mood/brain and deploy/mood/abdom, then:
#   docker build -t oodgate . && docker build -t oodgate-mood deploy/mood
ARG BASE=oodgate
FROM ${BASE}
# The challenge mounts an output folder that the service's own user could not write to.
USER 0
COPY run_*.sh /workspace/
COPY brain /workspace/brain
COPY abdom /workspace/abdom
WORKDIR /workspace
HEALTHCHECK NONE
CMD ["oodgate", "mood", "--help"]
