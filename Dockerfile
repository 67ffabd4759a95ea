FROM python:3.15.1-slim-trixie AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/labelflip
RUN /opt/labelflip/bin/pip install --constraint constraints.txt ".[cluster]"

FROM python:3.15.1-slim-trixie
# Matplotlib keeps its font list in the home folder. A new named volume takes the owner and mode of /data.
RUN useradd --uid 10001 --create-home labelflip && install -d -o labelflip -m 700 /data
COPY --from=build /opt/labelflip /opt/labelflip
ENV PATH=/opt/labelflip/bin:$PATH
ENV LABELFLIP_DATA_DIR=/data
USER 10001
EXPOSE 8000
CMD ["labelflip", "serve", "--host", "0.0.0.0", "--port", "8000"]
