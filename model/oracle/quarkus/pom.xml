<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>reloop</groupId>
    <artifactId>oracle</artifactId>
    <version>0</version>
  </parent>
  <artifactId>oracle-quarkus</artifactId>

  <properties>
    <quarkus.analytics.disabled>true</quarkus.analytics.disabled>
    <quarkus.profile>prod</quarkus.profile>
  </properties>

  <!-- One release on each side of 3.35, where @Transactional stopped implying a worker. -->
  <profiles>
    <profile>
      <id>older</id>
      <activation>
        <activeByDefault>true</activeByDefault>
      </activation>
      <properties>
        <bom.group>io.quarkus</bom.group>
        <bom.version>3.33.2</bom.version>
      </properties>
    </profile>
    <profile>
      <id>newer</id>
      <properties>
        <bom.group>io.quarkus.platform</bom.group>
        <bom.version>3.38.1</bom.version>
      </properties>
    </profile>
  </profiles>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>${bom.group}</groupId>
        <artifactId>quarkus-bom</artifactId>
        <version>${bom.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>reloop</groupId>
      <artifactId>oracle-common</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.quarkus</groupId>
      <artifactId>quarkus-rest</artifactId>
    </dependency>
    <dependency>
      <groupId>io.quarkus</groupId>
      <artifactId>quarkus-messaging</artifactId>
    </dependency>
    <dependency>
      <groupId>io.quarkus</groupId>
      <artifactId>quarkus-scheduler</artifactId>
    </dependency>
    <dependency>
      <groupId>io.quarkus</groupId>
      <artifactId>quarkus-narayana-jta</artifactId>
    </dependency>
    <dependency>
      <groupId>io.smallrye.reactive</groupId>
      <artifactId>smallrye-reactive-messaging-in-memory</artifactId>
      <!-- Pinned, so that both profiles are fed by the same connector. -->
      <version>4.33.0</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <compileSourceRoots>
            <root>${project.basedir}/src/main/java</root>
            <root>${project.basedir}/src/variants/${quarkus.profile}</root>
          </compileSourceRoots>
        </configuration>
      </plugin>
      <plugin>
        <groupId>${bom.group}</groupId>
        <artifactId>quarkus-maven-plugin</artifactId>
        <version>${bom.version}</version>
        <executions>
          <execution>
            <goals>
              <goal>build</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
