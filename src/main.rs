fn main() -> std::process::ExitCode {
    adaptive_pg_mcp::cli::main()
}
