# docker build --tag gradwire .
# docker run --publish 127.0.0.1:8500:8500 --publish 127.0.0.1:8501:8501 gradwire

# Any image of Debian 12.
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY deploy/install-packages.sh deploy/packages.txt deploy/
RUN deploy/install-packages.sh build toolchain
# Debian 12's own compiler and CMake are too old.
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --override-channels --channel conda-forge --prefix /opt/toolchain \
    gxx_impl_linux-64=16 cmake=4.4
ENV CC="/opt/toolchain/bin/x86_64-conda-linux-gnu-gcc --sysroot=/" \
    CXX="/opt/toolchain/bin/x86_64-conda-linux-gnu-g++ --sysroot=/"
COPY . .
RUN /opt/toolchain/bin/cmake -S . -B build -G Ninja -DGRADWIRE_BUILD_TESTS=OFF \
      -DCMAKE_IGNORE_PREFIX_PATH=/opt/toolchain -DCMAKE_EXE_LINKER_FLAGS=-s \
    && ninja -C build gradwire-server

FROM ${BASE_IMAGE}
RUN --mount=from=build,source=/src/deploy,target=/deploy \
    /deploy/install-packages.sh runtime \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/toolchain/lib/libstdc++.so.6 /opt/toolchain/lib/libgcc_s.so.1 /usr/local/lib/
RUN ldconfig
COPY --from=build /src/build/bin/gradwire-server /usr/local/bin/
RUN install --directory --owner 10001 --group 10001 --mode 700 /data/gradwire
ENV XDG_DATA_HOME=/data
VOLUME /data
USER 10001:10001
EXPOSE 8500 8501
ENTRYPOINT ["gradwire-server"]
CMD ["--listen", "0.0.0.0:8500", "--metrics-listen", "0.0.0.0:8501"]
