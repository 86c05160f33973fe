# docker build --tag gradwire .
# docker run --publish 127.0.0.1:8500:8500 --publish 127.0.0.1:8501:8501 gradwire

# Any image of Debian 12.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/packages.txt deploy/
RUN deploy/install-packages.sh build
COPY . .
RUN cmake -S . -B build -G Ninja -DGRADWIRE_BUILD_TESTS=OFF \
    && cmake --build build --target gradwire-server \
    && strip build/bin/gradwire-server

FROM ${BASE_IMAGE}
RUN --mount=from=build,source=/src/deploy,target=/deploy \
    /deploy/install-packages.sh runtime \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /src/build/bin/gradwire-server /usr/local/bin/
USER 10001:10001
EXPOSE 8500 8501
ENTRYPOINT ["gradwire-server"]
CMD ["--listen", "0.0.0.0:8500", "--metrics-listen", "0.0.0.0:8501"]
