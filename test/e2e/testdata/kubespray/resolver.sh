# Once the cluster's DNS is up, the host asks the cache first.
resolvers $cache "$BRIDGE"
