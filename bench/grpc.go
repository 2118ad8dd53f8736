package main

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"seawall/bench/internal/loopback"
)

const grpcPath = grpc_health_v1.Health_Check_FullMethodName

// startGRPC serves gRPC's own health check from this process.
func startGRPC() (port *loopback.Port, stop func(), err error) {
	port, listener, err := loopback.Listen()
	if err != nil {
		return nil, nil, err
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }() // ends at Stop
	return port, func() {
		server.Stop()
		_ = port.Close()
	}, nil
}

// callGRPC makes one call with a real client.
func callGRPC(ctx context.Context, to *loopback.Port) error {
	conn, err := grpc.NewClient("passthrough:///site.example", grpc.WithTransportCredentials(credentials.NewTLS(loopback.TLS())),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return loopback.Client{}.Dial(ctx, to) }))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}
