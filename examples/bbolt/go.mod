// The path is outside patrolsync's, so the compiler refuses any import of its internal packages.
module example.com/bbolt

go 1.26.0

require (
	github.com/patrolsync/patrolsync v0.0.0
	github.com/stretchr/testify v1.12.1
	go.etcd.io/bbolt v1.5.1
)

require (
	github.com/google/uuid v1.6.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/oauth2 v0.38.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/patrolsync/patrolsync => ../..
