<!-- Names the jars of Neo4j Community for Launcher.java. Keep the version in step with docker-compose.yml. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>adjustedwalk</groupId>
  <artifactId>test-neo4j</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.neo4j</groupId>
      <artifactId>neo4j</artifactId>
      <version>2026.08.1</version>
    </dependency>
  </dependencies>
</project>
