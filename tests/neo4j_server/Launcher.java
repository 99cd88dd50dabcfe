import org.neo4j.dbms.api.DatabaseManagementServiceBuilder;

/** Usage: Launcher HOME_DIRECTORY PORT PAGE_CACHE_MB. Serves Neo4j on loopback until standard input closes. */
void main(String[] arguments) throws IOException {
    var home = Files.createDirectories(Path.of(arguments[0]));
    // The fleet services and usage reports are on by default, and would contact other hosts.
    var configuration = Files.writeString(home.resolve("neo4j.conf"), """
            server.bolt.enabled=true
            server.bolt.listen_address=127.0.0.1:%s
            server.memory.pagecache.size=%sm
            dbms.security.auth_enabled=true
            db.tx_log.preallocate=false
            dbms.usage_report.enabled=false
            dbms.fleet_manager.enabled=false
            server.fleet_discovery.enabled=false
            """.formatted(arguments[1], arguments[2]));
    var service = new DatabaseManagementServiceBuilder(home).loadPropertiesFromFile(configuration).build();
    IO.println("ready");
    System.in.transferTo(OutputStream.nullOutputStream());
    service.shutdown();
}
