// Command grpc-server answers a unary call. It uses the service that comes with
// grpc-go's own tests, so that nothing has to be generated.
package main

import (
	"context"
	"log"
	"net"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"fleet/backend"
)

type service struct {
	pb.UnimplementedTestServiceServer
}

func (service) UnaryCall(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	body, err := backend.Fetch()
	return &pb.SimpleResponse{Payload: &pb.Payload{Body: body}}, err
}

func main() {
	listener, err := net.Listen("tcp", ":50051")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterTestServiceServer(server, service{})
	log.Fatal(server.Serve(listener))
}
