package main

import (
	"context"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

func TestGRPCWithDefaultFlags(t *testing.T) {
	t.Parallel()
	listener, server, service := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer(), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, service)
	go server.Serve(listener) //nolint:errcheck // it ends with the test
	defer server.Stop()
	p := start(t, "h2c://"+listener.Addr().String())
	conn := must(grpc.NewClient(p.listener(0), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client, ask := grpc_health_v1.NewHealthClient(conn), &grpc_health_v1.HealthCheckRequest{}

	watch := must(client.Watch(ctx, ask))
	for _, want := range []grpc_health_v1.HealthCheckResponse_ServingStatus{grpc_health_v1.HealthCheckResponse_SERVING, grpc_health_v1.HealthCheckResponse_NOT_SERVING} {
		if streamed, asked := must(watch.Recv()).Status, must(client.Check(ctx, ask)).Status; streamed != want || asked != want {
			t.Errorf("the stream says %v and a call %v, want %v", streamed, asked, want)
		}
		service.Shutdown()
	}
	server.Stop()
	if _, err := client.Check(ctx, ask); status.Code(err) != codes.Unavailable {
		t.Errorf("without its upstream, a call gets %v", err)
	}
}
