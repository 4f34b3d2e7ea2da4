# Untested: no container engine was at hand.
FROM python:3.11.4-bookworm AS build
COPY . /source
RUN python -m venv /opt/hydrobroker && /opt/hydrobroker/bin/pip install -c /source/constraints.txt '/source[cluster]'

FROM python:3.11.4-slim-bookworm
COPY --from=build /opt/hydrobroker /opt/hydrobroker
RUN useradd hydrobroker && install -d -o hydrobroker /data /shared
USER hydrobroker
ENV PATH=/opt/hydrobroker/bin:$PATH HYDROBROKER_HOME=/data HYDROBROKER_HOST=0.0.0.0 MPLCONFIGDIR=/tmp
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["hydrobroker"]
CMD ["serve"]
