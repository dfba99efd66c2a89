package chtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"millrace/internal/testbed"
)

// sharedKeeper is the port of the Keeper or ZooKeeper that all replicas of this process use. It runs
// on its own, so that any replica can be killed.
var sharedKeeper = sync.OnceValues(func() (int, error) {
	b, buildErr := chosenBuild()
	ports, portsErr := testbed.FreePorts(2)
	if err := errors.Join(buildErr, portsErr); err != nil {
		return 0, err
	}
	if b.binary == "" {
		return ports[0], startZooKeeper(context.Background(), ports[0])
	}
	_, err := Start(context.Background(), Options{Config: fmt.Sprintf(keeperXML, ports[0], ports[1])})
	return ports[0], err
})

const keeperXML = `<keeper_server>
<tcp_port>%d</tcp_port><server_id>1</server_id><storage_path>keeper</storage_path>
<raft_configuration><server><id>1</id><hostname>127.0.0.1</hostname><port>%d</port></server></raft_configuration>
</keeper_server>`

// The wheels hold no Keeper. This is where Debian's package puts ZooKeeper.
const zooKeeperJar = "/usr/share/java/zookeeper.jar"

const zooKeeperConfig = `dataDir=data
clientPortAddress=127.0.0.1
clientPort=%d
maxClientCnxns=0
admin.enableServer=false
forceSync=no
`

func startZooKeeper(ctx context.Context, port int) error {
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return fmt.Errorf("replicas of this release need ZooKeeper (apt-get install zookeeper): %w", err)
	}
	dir, err := testbed.TempDir("zookeeper")
	if err != nil {
		return err
	}
	config := filepath.Join(dir, "zoo.cfg")
	if err := os.WriteFile(config, fmt.Appendf(nil, zooKeeperConfig, port), 0o600); err != nil {
		return err
	}
	_, err = testbed.Start(ctx, testbed.Command{
		Name: "ZooKeeper", Path: "java", Dir: dir,
		Args: []string{
			"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", zooKeeperJar,
			"org.apache.zookeeper.server.ZooKeeperServerMain", config,
		},
		Ready: func(ctx context.Context) error { return zooKeeperServes(ctx, port) },
	})
	return err
}

func zooKeeperServes(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", testbed.Addr(port))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "srvr"); err != nil {
		return err
	}
	status, err := io.ReadAll(conn)
	if err == nil && !strings.Contains(string(status), "Mode: standalone") {
		return fmt.Errorf("its status is %q", status)
	}
	return err
}
