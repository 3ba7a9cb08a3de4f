package reloop.oracle;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.util.stream.Collectors.joining;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Supplier;

/** Runs cases and appends one line of JSON for each. The record script joins the lines up. */
public final class Recorder {
    private final Path lines;

    public Recorder(String folder, String system, String version) {
        lines = Path.of(folder, system + "-" + version);
    }

    /** Runs every case, even after a broken one, and gives the process's exit code. */
    public int record(List<Supplier<Section>> sections) throws Exception {
        int status = 0;
        for (Supplier<Section> fresh : sections) {
            for (Method method : cases(fresh.get())) {
                Section section = fresh.get();
                try {
                    method.setAccessible(true);
                    method.invoke(section);
                    Files.writeString(lines, line(method, section.observed), CREATE, APPEND);
                } catch (InvocationTargetException e) {
                    System.err.println("broken case: " + name(method));
                    e.getCause().printStackTrace();
                    status = 1;
                } finally {
                    section.cleanUp();
                }
            }
        }
        return status;
    }

    private static List<Method> cases(Section section) throws Exception {
        section.cleanUp();
        return Arrays.stream(section.getClass().getDeclaredMethods())
                .filter(method -> method.isAnnotationPresent(Case.class))
                .sorted(Comparator.comparing(Method::getName))
                .toList();
    }

    private static String name(Method method) {
        return method.getName().replaceAll("[A-Z]", "-$0").toLowerCase(Locale.ROOT);
    }

    private static String line(Method method, Map<String, Object> observed) {
        List<String> rules = Arrays.stream(method.getAnnotation(Case.class).value()).sorted().toList();
        String fields = observed.entrySet().stream()
                .map(field -> json(field.getKey()) + ": " + json(field.getValue()))
                .collect(joining(", "));
        return "{\"name\": %s, \"rules\": %s, \"observed\": {%s}}\n"
                .formatted(json(name(method)), json(rules), fields);
    }

    private static String json(Object value) {
        return switch (value) {
            case Boolean flag -> flag.toString();
            case Integer number -> number.toString();
            case Long number -> number.toString();
            case String text when text.matches("[ -~&&[^\"\\\\]]{0,80}") -> '"' + text + '"';
            case List<?> items -> items.stream().map(Recorder::json).collect(joining(", ", "[", "]"));
            default -> throw new IllegalArgumentException("cannot be recorded: " + value);
        };
    }
}
