version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: proto
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: proto
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: proto
    types: [admitgate.gateway.v1]
    opt:
      - paths=source_relative
      - grpc_api_configuration=proto/admitgate/gateway/v1/http.yaml
    strategy: all
  - local: [go, tool, protoc-gen-openapiv2]
    out: proto
    types: [admitgate.gateway.v1]
    opt:
      - grpc_api_configuration=proto/admitgate/gateway/v1/http.yaml
      - openapi_configuration=proto/admitgate/gateway/v1/openapi.yaml
    strategy: all
