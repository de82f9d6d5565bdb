// Package protocol defines the one gRPC method between a master and a plugin. Its messages are the JSON of a [Request]
// and a [Response], each in a google.protobuf.BytesValue, so that a new signal needs no new schema and an older plugin
// ignores it.
package protocol

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mantid-io/mantid/api"
)

const (
	serviceName = "mantid.plugins.v1.Strategy"
	methodName  = "Ask"
	// Kind names the one service of a plugin.
	Kind = "strategy"
	// MaxResponseBytes replaces go-plugin's limit of 2 GiB.
	MaxResponseBytes = 64 << 10
)

// Handshake distinguishes a plugin from any other program.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "MANTID_PLUGIN", MagicCookieValue: Kind}

// Request asks for a recommendation or, without an Observation, only validates the Config.
type Request struct {
	// Instance names the strategy of one stage, so that it can keep state.
	Instance    string           `json:"instance,omitempty"`
	Config      json.RawMessage  `json:"config,omitempty"`
	Observation *api.Observation `json:"observation,omitempty"`
}

// Response holds a plugins.Wish. W is a type parameter because package plugins imports this one.
type Response[W any] struct {
	Wish  W      `json:"wish"`
	Error string `json:"error,omitempty"`
}

// Service implements go-plugin's interface for both the client and the server.
type Service[W any] struct {
	plugin.NetRPCUnsupportedPlugin
	Handle func(context.Context, Request) Response[W]
}

// GRPCServer implements [plugin.GRPCPlugin].
func (s *Service[W]) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Methods: []grpc.MethodDesc{{
		MethodName: methodName,
		Handler: func(
			_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor,
		) (any, error) { //nolint:revive // gRPC's order
			var message wrapperspb.BytesValue
			var request Request
			if err := decode(&message); err != nil {
				return nil, err
			}
			if err := json.Unmarshal(message.Value, &request); err != nil {
				return nil, err
			}
			reply, err := json.Marshal(s.Handle(ctx, request))
			return wrapperspb.Bytes(reply), err
		},
	}}}, nil)
	return nil
}

// GRPCClient returns the connection, for [Call].
func (*Service[W]) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

// Call sends a request to a plugin.
func Call[W any](ctx context.Context, conn *grpc.ClientConn, request Request) (a Response[W], err error) {
	message, err := json.Marshal(request)
	if err != nil {
		return a, err
	}
	var reply wrapperspb.BytesValue
	if err := conn.Invoke(ctx, "/"+serviceName+"/"+methodName, wrapperspb.Bytes(message), &reply,
		grpc.MaxCallRecvMsgSize(MaxResponseBytes)); err != nil {
		return a, err
	}
	err = json.Unmarshal(reply.Value, &a)
	return a, err
}
